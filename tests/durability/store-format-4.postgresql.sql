-- A store in format 4, as fill() in store_test.cpp has written it.
CREATE SCHEMA sublet;
CREATE TABLE sublet.cluster (
    format bigint NOT NULL,
    epoch bigint NOT NULL,
    next_job bigint NOT NULL,
    record bytea
);
CREATE TABLE sublet.entries (
    kind bytea NOT NULL,
    name bytea NOT NULL,
    record bytea NOT NULL
);
CREATE TABLE sublet.history (
    place bigint NOT NULL,
    ended_at bigint NOT NULL,
    record bytea NOT NULL,
    details bytea NOT NULL
);
CREATE TABLE sublet.hosts (
    name bytea NOT NULL,
    description bytea NOT NULL
);
CREATE TABLE sublet.jobs (
    number bigint NOT NULL,
    record bytea NOT NULL,
    details bytea NOT NULL,
    script bytea,
    environment bytea
);
CREATE TABLE sublet.texts (
    hash bytea NOT NULL,
    jobs bigint NOT NULL,
    bytes bytea NOT NULL
);
INSERT INTO sublet.cluster VALUES (4, 7, 9, '\x0a0468656164');
INSERT INTO sublet.entries VALUES ('\x6b696e64', '\x', '\x');
INSERT INTO sublet.entries VALUES ('\x6b696e64', '\x273b2044524f50205441424c45206a6f62733b202d2d5c7800ff', '\x273b2044524f50205441424c45206a6f62733b202d2d5c7800ff');
INSERT INTO sublet.history VALUES (33554432, 2, '\x0802800102f00100', '\x12067368656c6c32');
INSERT INTO sublet.hosts VALUES ('\x6e31', '\x0a026e311004');
INSERT INTO sublet.jobs VALUES (1, '\x0801800101f00100', '\x12067368656c6c31', '\x8a5c828877169446fad2a967aeb6abe4b0083802f8cbc83b482e340dd43fce88', '\x8ab2c6790d3ec4857e09cbad4b11e2277dc4e2fec6132baf900e0c224704601b');
INSERT INTO sublet.jobs VALUES (1099511627777, '\x08818080808020800101f00100', '\x', NULL, NULL);
INSERT INTO sublet.texts VALUES ('\x8a5c828877169446fad2a967aeb6abe4b0083802f8cbc83b482e340dd43fce88', 1, '\x273b2044524f50205441424c45206a6f62733b202d2d5c7800ff');
INSERT INTO sublet.texts VALUES ('\x8ab2c6790d3ec4857e09cbad4b11e2277dc4e2fec6132baf900e0c224704601b', 1, '\x0a1c121a273b2044524f50205441424c45206a6f62733b202d2d5c7800ff');
ALTER TABLE ONLY sublet.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (kind, name);
ALTER TABLE ONLY sublet.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (place);
ALTER TABLE ONLY sublet.hosts
    ADD CONSTRAINT hosts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sublet.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (number);
ALTER TABLE ONLY sublet.texts
    ADD CONSTRAINT texts_pkey PRIMARY KEY (hash);
CREATE INDEX history_ended_at_idx ON sublet.history USING btree (ended_at);
