-- Types that end in _text are text to SQLite, and tell the stand-ins what the text means.
-- {row} is the company and a GUID; {stamp} is modified_at, which writers set themselves.
create table companies (name text primary key, id guid_text not null);
create table number_series (company text, series text, last integer not null, primary key (company, series));

create table customers (
    {row},
    number varchar(20) not null default '',
    display_name varchar(100) not null default '',
    city varchar(30) not null default '',
    country varchar(10) not null default '',
    email varchar(80) not null default '',
    currency_code varchar(10) not null default 'EUR',
    credit_limit decimal_text not null default '0',
    balance_due decimal_text not null default '0',
    blocked text not null default '',
    {stamp},
    primary key (company, id)
);
create index customers_by_number on customers (company, number);

create table items (
    {row},
    number varchar(20) not null default '',
    display_name varchar(100) not null default '',
    item_category_code varchar(20) not null default '',
    gtin varchar(14) not null default '',
    base_unit_of_measure_code varchar(10) not null default 'PCS',
    unit_price decimal_text not null default '0',
    unit_cost decimal_text not null default '0',
    blocked boolean not null default 0,
    {stamp},
    primary key (company, id)
);
create index items_by_number on items (company, number);

create table stock (
    {row},
    item_number varchar(20) not null default '',
    location_code varchar(10) not null default '',
    quantity decimal_text not null default '0',
    {stamp},
    primary key (company, id)
);

create table sales_orders (
    {row},
    {document},
    order_date date_text,
    requested_delivery_date date_text,
    {stamp},
    primary key (company, id)
);
create index sales_orders_by_reference on sales_orders (company, external_document_number);
create index sales_orders_by_number on sales_orders (company, number);

create table sales_order_lines (
    {row},
    {line},
    shipped_quantity decimal_text not null default '0',
    invoiced_quantity decimal_text not null default '0',
    primary key (company, id)
);
create index sales_order_lines_by_document on sales_order_lines (company, document_id, sequence);

create table sales_invoices (
    {row},
    {document},
    order_id guid_text,
    order_number varchar(20) not null default '',
    invoice_date date_text,
    due_date date_text,
    is_exported boolean not null default 0,
    exported_at instant_text,
    {stamp},
    primary key (company, id)
);
create index sales_invoices_by_reference on sales_invoices (company, external_document_number);
create index sales_invoices_by_number on sales_invoices (company, number);

create table sales_invoice_lines ({row}, {line}, primary key (company, id));
create index sales_invoice_lines_by_document on sales_invoice_lines (company, document_id, sequence);

create table general_ledger_entries (
    {row},
    entry_number integer not null default 0,
    posting_date date_text,
    document_number varchar(20) not null default '',
    document_type text not null default '',
    account_number varchar(20) not null default '',
    description varchar(100) not null default '',
    debit_amount decimal_text not null default '0',
    credit_amount decimal_text not null default '0',
    {stamp},
    primary key (company, id)
);
create index general_ledger_entries_by_number on general_ledger_entries (company, entry_number);
