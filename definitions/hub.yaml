# These are the defaults.
store: sqlite:///.ihub/store.db # Or PostgreSQL, as {env: STORE_URL}.
lake: .ihub/lake
# time_zone: Europe/Berlin # Without it, times are in UTC and dates are read as written.
