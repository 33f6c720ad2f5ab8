"""What any writer did in the kernel: system calls, writeback, block requests and their order."""
