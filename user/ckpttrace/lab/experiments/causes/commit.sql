-- A client that asks for nothing but a commit, and then thinks for a moment.
UPDATE counters SET n = n + 1 WHERE id = :client_id;
\sleep 70 ms
