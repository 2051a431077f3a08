// Debian's static HDF5 is compiled for programs, so it expects these two to lie in the file that it is linked into. The
// linker's --wrap leads it to these copies.
#include <cstdio>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl*): the names are the linker's.
extern "C" {
extern std::FILE* __real_stdout;
extern std::FILE* __real_stderr;
std::FILE* __wrap_stdout = __real_stdout;
std::FILE* __wrap_stderr = __real_stderr;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl*)
