#pragma once

#include "cli/bench/workload.hpp"

namespace dlock::cli::bench {

struct Result {
  Workload workload;
  Letting letting;
  Figures figures;
};

std::string table_of(std::span<const Result> results);
std::string json_of(std::span<const Result> results);

}  // namespace dlock::cli::bench
