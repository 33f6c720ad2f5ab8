"""PostgreSQL's server log: scan -> records -> messages -> clock -> pairing -> combine."""
