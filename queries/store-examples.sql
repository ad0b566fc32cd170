-- Questions to ask of the table in store-table.sql. Run one at a time, with your own days and names.
-- The store has principals, not callers: apihog folds fleets into callers when it reads.

-- Who made the most calls?
SELECT
    provider,
    account,
    principal,
    count(*) AS calls,
    count_if(outcome = 'failed') AS failed,
    count_if(outcome = 'throttled') AS throttled
FROM calls
WHERE day = '2026-03-18'
GROUP BY provider, account, principal
ORDER BY calls DESC, principal
LIMIT 20;

-- When did an operation take off, and who made the calls?
SELECT day, hour, principal, count(*) AS calls
FROM calls
WHERE provider = 'aws' AND day BETWEEN '2026-03-17' AND '2026-03-18' AND operation = 'ec2.DescribeSubnets'
GROUP BY day, hour, principal
ORDER BY day, hour, calls DESC;

-- Who is being throttled? They are usually the victims, not the cause.
SELECT
    account,
    region,
    service,
    principal,
    count_if(outcome = 'throttled') AS throttled,
    round(100e0 * count_if(outcome = 'throttled') / count(*), 1) AS percent
FROM calls
WHERE provider = 'aws' AND day = '2026-03-18'
GROUP BY account, region, service, principal
HAVING count_if(outcome = 'throttled') > 0
ORDER BY throttled DESC;

-- Which copy of a shared credential is the busy one?
SELECT session, source_ip, user_agent, count(*) AS calls
FROM calls
WHERE provider = 'aws' AND day = '2026-03-18' AND principal = 'machine-api'
GROUP BY session, source_ip, user_agent
ORDER BY calls DESC
LIMIT 20;

-- Which seconds were the busiest? Rate limits apply per account and region.
SELECT account, region, operation, date_trunc('second', "time") AS second, count(*) AS calls
FROM calls
WHERE provider = 'aws' AND day = '2026-03-18'
GROUP BY account, region, operation, date_trunc('second', "time")
ORDER BY calls DESC, second
LIMIT 20;

-- Which calls failed, and under what id are they in the original log? Where log_id is null, id holds that UUID.
SELECT
    "time",
    principal,
    operation,
    error,
    message,
    coalesce(log_id, regexp_replace(lower(to_hex(id)), '(.{8})(.{4})(.{4})(.{4})(.{12})', '$1-$2-$3-$4-$5')) AS logged_as
FROM calls
WHERE provider = 'aws' AND day = '2026-03-18' AND hour = '04' AND outcome = 'failed'
ORDER BY "time"
LIMIT 100;
