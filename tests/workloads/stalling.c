// A FUSE file system that shows the current folder, and never answers a read past the first MiB of
// a file. Usage: stalling -f MOUNT_POINT
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <unistd.h>

static int folder;

static int describe(const char *path, struct stat *about, struct fuse_file_info *file) {
  (void)file;
  return fstatat(folder, path + 1, about, AT_EMPTY_PATH) ? -errno : 0;
}

static int deliver(const char *path, char *bytes, size_t size, off_t offset, struct fuse_file_info *file) {
  (void)file;
  while (offset >= 1 << 20) pause();
  int source = openat(folder, path + 1, O_RDONLY), length = (int)pread(source, bytes, size, offset);
  close(source);
  return length < 0 ? -EIO : length;
}

int main(int argc, char **argv) {
  static const struct fuse_operations operations = {.getattr = describe, .read = deliver};
  folder = open(".", O_RDONLY);
  return fuse_main(argc, argv, &operations, NULL);
}
