"""Find the cluster, run the recorder, sample SQL and name the relations."""
