-- Hourly counts of API calls in a CloudTrail table, each call counted once.
--
-- `apihog athena` runs this. `apihog athena --print` shows it with the table, times and partitions filled in, ready
-- for the console or a scheduler. If the table lacks a column that a line is marked as needing, delete that line.
-- Without addendum, a correction cannot be told from the call that it corrects, and both are counted.
WITH records AS (
    SELECT
        -- Redelivery, overlapping trails, cross-account calls and corrections all leave several records of one call.
        coalesce(
            nullif(sharedeventid, ''),
            nullif(addendum.originaleventid, ''), -- needs addendum
            nullif(eventid, ''),
            -- A tight loop makes identical records, so those with no id are never merged.
            CAST(uuid() AS varchar)
        ) AS id,
        -- Of the records of a call, the one for which this text sorts first is counted.
        concat(
            -- The copy in the calling account names the caller. The copy for the resource owner may not.
            CASE useridentity.accountid = recipientaccountid WHEN TRUE THEN '0' WHEN FALSE THEN '1' ELSE '2' END,
            -- A correction replaces its original, unless it leaves out who called what.
            if(useridentity.type IS NULL, '1', '0'),
            if(useragent IS NULL, '1', '0'),
            if(eventsource IS NULL, '1', '0'),
            if(addendum.originaleventid <> '', '0', '1'), -- needs addendum
            coalesce('0' || eventid, '1')
        ) AS preference,
        -- One value, so that the fields of two records are never mixed.
        CAST(ROW(
            date_format(from_iso8601_timestamp(eventtime) AT TIME ZONE 'UTC', '%Y-%m-%dT%H:00:00Z'),
            recipientaccountid, awsregion,
            useridentity.type, useridentity.arn, useridentity.accountid, useridentity.username,
            useridentity.principalid, useridentity.invokedby, useridentity.sessioncontext.sessionissuer.arn,
            useridentity.onbehalfof.userid, -- needs onbehalfof
            sourceipaddress, useragent, eventsource, eventname,
            eventcategory, -- needs eventcategory
            -- Some services report a failure only in the response. Some SerDes put JSON keys in lower case.
            coalesce(
                nullif(errorcode, ''),
                json_extract_scalar(responseelements, '$.errorCode'),
                json_extract_scalar(responseelements, '$.errorcode')
            )
        ) AS ROW(
            hour varchar,
            recipientaccountid varchar, awsregion varchar,
            identitytype varchar, arn varchar, accountid varchar, username varchar,
            principalid varchar, invokedby varchar, issuerarn varchar,
            onbehalfofuserid varchar, -- needs onbehalfof
            sourceipaddress varchar, useragent varchar, eventsource varchar, eventname varchar,
            eventcategory varchar, -- needs eventcategory
            errorcode varchar
        )) AS fields
    FROM {{table}}
    -- Partitions are days of delivery, not of calls, so they reach past the end of the range.
    WHERE ({{partitions}})
        AND from_iso8601_timestamp(eventtime) >= from_iso8601_timestamp({{start}})
        AND from_iso8601_timestamp(eventtime) < from_iso8601_timestamp({{end}})
        -- Sign-ins, service events, Insights and the like are not calls. The oldest records have no type.
        AND (
            eventtype = 'AwsApiCall'
            OR (coalesce(eventtype, '') = '' AND eventsource IS DISTINCT FROM 'signin.amazonaws.com')
        )
        AND coalesce(eventcategory, '') NOT IN ('Insight', 'Aggregated', 'NetworkActivity') -- needs eventcategory
        AND eventname <> ''
        -- One DeleteObjects call also logs a DeleteObject for each key.
        AND (
            eventname = 'DeleteObjects'
            OR json_extract_scalar(lower(additionaleventdata), '$.parentrequestid') IS NULL
        )
),
calls AS (
    SELECT
        kept.hour, kept.recipientaccountid, kept.awsregion,
        kept.identitytype, kept.arn, kept.accountid, kept.username, kept.principalid, kept.invokedby, kept.issuerarn,
        kept.onbehalfofuserid, -- needs onbehalfof
        kept.sourceipaddress, kept.useragent, kept.eventsource, kept.eventname,
        kept.eventcategory, -- needs eventcategory
        kept.errorcode
    FROM (SELECT min_by(fields, preference) AS kept FROM records GROUP BY id)
)
SELECT
    hour, recipientaccountid, awsregion,
    identitytype, arn, accountid, username, principalid, invokedby, issuerarn,
    onbehalfofuserid, -- needs onbehalfof
    sourceipaddress, useragent, eventsource, eventname,
    eventcategory, -- needs eventcategory
    errorcode,
    count(*) AS "count"
FROM calls
GROUP BY
    hour, recipientaccountid, awsregion,
    identitytype, arn, accountid, username, principalid, invokedby, issuerarn,
    onbehalfofuserid, -- needs onbehalfof
    sourceipaddress, useragent, eventsource, eventname,
    eventcategory, -- needs eventcategory
    errorcode
