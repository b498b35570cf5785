// A tiny JIT compiler. It puts `first` and then `second` at one address, and runs each for SECONDS.
// Usage: compiler SECONDS map|dump|none. The code has no frame pointer.
#include "workload.h"
#include <stdint.h>
#include <sys/mman.h>

static unsigned char *code;
static FILE *file;
static int is_dump;

static void put(const void *bytes, size_t size) { fwrite(bytes, 1, size, file); }

static void put_header(uint32_t kind, size_t size) {
  uint64_t words[] = {kind | (size + 16) << 32, (uint64_t)(seconds_on(CLOCK_MONOTONIC) * 1e9)};
  put(words, sizeof words);
}

static void announce(const char *name, uint32_t line, uint64_t size) {
  uint64_t start = (uint64_t)code;
  if (!is_dump) {
    fprintf(file, "%lx %lx %s\n", start, size, name);
  } else {
    uint64_t lines[] = {start, 1, start, line}, load[] = {(uint64_t)getpid(), start, start, size, line};
    put_header(2, sizeof lines + 8), put(lines, sizeof lines), put("made.xy", 8);
    put_header(0, sizeof load + strlen(name) + 1 + size), put(load, sizeof load), put(name, strlen(name) + 1), put(code, size);
  }
  fflush(file);
}

static void compile(const char *name, unsigned char frame) {
  // sub rsp, frame; loop: dec rdi; jnz loop; add rsp, frame; ret
  const unsigned char bytes[] = {0x48, 0x83, 0xec, frame, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x48, 0x83, 0xc4, frame, 0xc3};
  memcpy(code, bytes, sizeof bytes);
  if (file) announce(name, frame, sizeof bytes);
}

FRAME static void runs_first(double seconds) { FOR_CPU_SECONDS(seconds)((void (*)(long))code)(500000); }
FRAME static void runs_second(double seconds) { FOR_CPU_SECONDS(seconds)((void (*)(long))code)(500001); }

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  char path[64];
  is_dump = !strcmp(argv[2], "dump");
  snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
  if (strcmp(argv[2], "none")) file = fopen(path, "w+");
  if (is_dump) {
    uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid()};
    put(header, sizeof header), fflush(file);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED) return 1;
  }
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  compile("first", 8);
  ready();
  runs_first(atof(argv[1]));
  compile("second", 40);
  runs_second(atof(argv[1]));
  if (file) unlink(path);
}
