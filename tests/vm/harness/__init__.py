"""Boot Debian kernels under QEMU, on a throwaway view of the host's files."""
