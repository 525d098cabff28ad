target_sources(dlock_logic PRIVATE stores/mem/table.cpp)
target_sources(dlock PRIVATE
  stores/mem/mem_store.cpp
  stores/mem/world.cpp)
