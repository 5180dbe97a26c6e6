-- Postgres keeps rows apart from their indexes already. This file keeps its version equal to SQLite's.

-- +goose Up
SELECT 1;
