"""Throwaway clusters, test disks, guests, workloads and experiments."""
