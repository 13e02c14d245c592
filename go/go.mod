module everbloom.invalid/everbloom

go 1.19
