UPDATE invoices SET n = n + 1 WHERE id = :client_id;
\sleep 50 ms
