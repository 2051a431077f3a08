// Linked into every sanitized program. The sanitizers' usual exit status, 1, is gpudiff's for a failed check.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
char const* __asan_default_options() { return "exitcode=86"; }
char const* __ubsan_default_options() { return "exitcode=86"; }
char const* __tsan_default_options() { return "exitcode=86:halt_on_error=1"; }
}
// NOLINTEND(bugprone-reserved-identifier)
