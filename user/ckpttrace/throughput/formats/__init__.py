"""Read the output and logs of pgbench and sysbench, and tables of throughput."""
