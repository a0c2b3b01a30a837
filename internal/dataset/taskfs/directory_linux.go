package taskfs

import "syscall"

// keepAccessTime stops reads from dirtying the file's inode. Without it, the
// first run over a fresh checkout writes more than all its outputs together.
const keepAccessTime = syscall.O_NOATIME
