-- Runs once, beside the store's database, which the image makes.
create database dagster;
