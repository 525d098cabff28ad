// All of dlock's public API. Start reading at Client and Guard.
#pragma once

#include <dlock/client.hpp>
#include <dlock/error.hpp>
#include <dlock/event.hpp>
#include <dlock/guard.hpp>
#include <dlock/mutex.hpp>
#include <dlock/token.hpp>
