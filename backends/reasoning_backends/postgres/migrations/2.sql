-- Format 2. A released file never changes: add the next. `$store` stands for the store's schema.

-- Under a publication FOR ALL TABLES, the server refuses to change a row that it cannot identify to subscribers.
-- Every other table has a primary key for that. These two have one row each.
ALTER TABLE $store.store_format REPLICA IDENTITY FULL;
ALTER TABLE $store.run_totals REPLICA IDENTITY FULL;
