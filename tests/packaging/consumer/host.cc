// host PLUGIN TARGET: connects from a plugin, unloads it, and does both again.
#include <dlfcn.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  for (int round = 0; round < 2; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW);
    if (plugin == nullptr) {
      std::puts(dlerror());
      return 1;
    }
    if (reinterpret_cast<int (*)(const char*)>(dlsym(plugin, "Dial"))(argv[2]) != 0) return 1;
    dlclose(plugin);
  }
}
