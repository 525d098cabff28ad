function(dlock_set_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wshadow -Wnon-virtual-dtor
    -Wold-style-cast -Woverloaded-virtual -Wimplicit-fallthrough
    # g++ 12 sees overlapping copies in correct uses of std::string, and warns of
    # Asio's fences under ThreadSanitizer.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-tsan>
    $<$<BOOL:${DLOCK_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()
