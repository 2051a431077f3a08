// Prints the statistics of the model in the folder given, as JSON.
#include <gpudiff/gpudiff.hpp>
#include <iostream>

int main(int argc, char** argv) {
  gpudiff::result const found = gpudiff::run_job(R"({"op": "stats", "inputs": ["."]})", argc > 1 ? argv[1] : ".");
  std::cout << found.report;
  if (!found.error.empty()) std::cerr << found.error << '\n';
  return found.exit_status;
}
