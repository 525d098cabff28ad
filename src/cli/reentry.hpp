#pragma once

#include <dlock/client.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace dlock::cli {

struct EnclosingHold {
  Token token;
  std::string mode;  ///< As given to enclosing_variable().
};

/// The hold of the dlock that this one runs inside, if the store says that it holds `name`.
///
/// Asking the store settles both that the claim is still live and that the store is the same one,
/// however its URL is spelt. And the holder must be an ancestor of this process, for only then does
/// its guardian cover us. Costs nothing outside a dlock's command.
std::optional<EnclosingHold> enclosing_hold(const Client& client, std::string_view name,
                                            const std::stop_token& cancel);

/// "NAME=VALUE" that tells a dlock inside the command of this process's guards. `mode` is one word.
std::string enclosing_variable(std::span<const Guard> guards, std::string_view mode);

}  // namespace dlock::cli
