CREATE TABLE orders (id integer PRIMARY KEY, total numeric);
INSERT INTO orders VALUES (1, 19.90), (2, -4.50), (3, 7.00);
