module calls

go 1.24

require everbloom.invalid/everbloom v0.0.0

replace everbloom.invalid/everbloom => ../../../go
