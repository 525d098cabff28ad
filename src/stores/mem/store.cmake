target_sources(dlock PRIVATE
  stores/mem/mem_store.cpp
  stores/mem/table.cpp
  stores/mem/world.cpp)
