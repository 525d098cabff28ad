#include "simulation/fiber.hpp"

#include <memory>
#include <utility>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace dlock::sim {
namespace {

namespace context = boost::context;

/// A run has dozens of threads and lasts a millisecond, so stacks are used again.
struct StackPool {
  static constexpr std::size_t size = std::size_t{256} * 1024;
  using Block = std::array<char, size>;

  static std::vector<std::unique_ptr<Block>>& spare() {
    static std::vector<std::unique_ptr<Block>> blocks;
    return blocks;
  }

  static context::stack_context allocate() {
    if (spare().empty()) spare().push_back(std::make_unique<Block>());
    Block* const block = spare().back().release();
    spare().pop_back();
#ifdef __SANITIZE_ADDRESS__
    __asan_unpoison_memory_region(block, size);
#endif
    return {.size = size, .sp = std::next(block)};
  }

  static void deallocate(const context::stack_context& stack) {
    spare().emplace_back(std::prev(static_cast<Block*>(stack.sp)));
  }
};

}  // namespace

// AddressSanitizer has to be told of each change of stack.
#ifdef __SANITIZE_ADDRESS__
void Fiber::leave_for(const Stack& stack, void** locals) {
  __sanitizer_start_switch_fiber(locals, stack.bottom, stack.size);
}
void Fiber::arrive_from(Stack* stack, void* locals) {
  __sanitizer_finish_switch_fiber(locals, &stack->bottom, &stack->size);
}
#else
void Fiber::leave_for(const Stack&, void**) {}
void Fiber::arrive_from(Stack*, void*) {}
#endif

Fiber::Fiber(Machine& machine, std::function<void()> body) : machine_(&machine) {
  const context::stack_context stack = StackPool::allocate();
  own_ = {.bottom = std::prev(static_cast<StackPool::Block*>(stack.sp)), .size = stack.size};
  fiber_ = {std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), StackPool(),
            [this, body = std::move(body)](context::fiber&& caller) mutable {
              arrive_from(&outer_, nullptr);
              caller_ = std::move(caller);
              std::exchange(body, nullptr)();
              leave_for(outer_, nullptr);
              return std::move(caller_);
            }};
}

void Fiber::resume() {
  if (ended()) return;
  void* locals = nullptr;
  leave_for(own_, &locals);
  fiber_ = std::move(fiber_).resume();
  arrive_from(&own_, locals);
}

void Fiber::suspend() {
  void* locals = nullptr;
  leave_for(outer_, &locals);
  caller_ = std::move(caller_).resume();
  arrive_from(&outer_, locals);
}

}  // namespace dlock::sim
