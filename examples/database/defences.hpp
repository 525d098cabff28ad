#pragma once

#include <string>

/// Holds one sale for each line of defence, in tables of its own, and prints what each sold and how
/// fast. False if one failed to do what it is for.
bool compare_defences(const std::string& url);
