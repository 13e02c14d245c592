// The C++ side of ../languages.rs.

#include <everbloom.hpp>
#include <iostream>

int main(int argc, char **argv) try {
    if (argc < 3) {
        return 2;
    }
    if (std::string_view(argv[1]) == "add") {
        everbloom::options options;
        options.error_rate = 1e-12;
        options.capacity = 100;
        if (std::string_view(argv[argc - 2]) == "--max-log-size") {
            options.max_log_size = std::stoull(argv[argc - 1]);
        }
        auto writer = everbloom::writer::create(argv[2], options);
        for (std::string key; std::getline(std::cin, key);) {
            writer.append(key);
            if (options.max_log_size) {
                writer.sync();
            }
        }
        writer.close();
        return 0;
    }
    const auto reader = everbloom::reader::open(argv[2]);
    for (std::string key; std::getline(std::cin, key);) {
        if (reader.contains(key)) {
            std::cout << key << '\n' << std::flush;
        }
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
