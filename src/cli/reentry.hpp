#pragma once

#include <dlock/client.hpp>
#include <optional>
#include <string>
#include <vector>

namespace dlock::cli {

/// The token of the `dlock run` that this one runs inside, if the store says that it holds `name`.
///
/// Asking the store settles both that the claim is still live and that the store is the same one,
/// however its URL is spelt. And the holder must be an ancestor of this process, for only then does
/// its guardian cover us. Costs nothing outside a `dlock run`.
std::optional<Token> enclosing_hold(const Client& client, const std::string& name,
                                    const std::stop_token& cancel);

/// What the command's environment gains, as "NAME=VALUE". `own`: this process holds the claim.
std::vector<std::string> variables_for(const std::string& name, Token token, bool own);

}  // namespace dlock::cli
