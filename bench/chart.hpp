#pragma once

#include "comparison.hpp"

namespace dlock::bench {

/// An SVG of dlock's ratios, for the comparisons that have a baseline.
std::string chart_of(std::span<const Comparison> comparisons);

}  // namespace dlock::bench
