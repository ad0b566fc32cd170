-- Hourly counts of API calls in a CloudTrail table, each call counted once.
--
-- `apihog athena` runs this. `apihog athena --print` shows it with the table and times filled in, ready for the
-- console or a scheduler. If the table has no addendum, onbehalfof or eventcategory, delete the marked lines.
-- Without addendum, a correction cannot be told from the call that it corrects, and both are counted.
WITH records AS (
    SELECT
        date_format(from_iso8601_timestamp(eventtime) AT TIME ZONE 'UTC', '%Y-%m-%dT%H:00:00Z') AS hour,
        recipientaccountid,
        awsregion,
        useridentity.type AS identitytype,
        useridentity.arn AS arn,
        useridentity.accountid AS accountid,
        useridentity.username AS username,
        useridentity.principalid AS principalid,
        useridentity.invokedby AS invokedby,
        useridentity.sessioncontext.sessionissuer.arn AS issuerarn,
        useridentity.onbehalfof.userid AS onbehalfofuserid, -- newer tables only
        sourceipaddress,
        useragent,
        eventsource,
        eventname,
        -- Some services report a failure only in the response. Some SerDes put JSON keys in lower case.
        coalesce(
            nullif(errorcode, ''),
            json_extract_scalar(responseelements, '$.errorCode'),
            json_extract_scalar(responseelements, '$.errorcode')
        ) AS errorcode,
        -- Redelivery, overlapping trails, cross-account calls and corrections all leave several records of one call.
        row_number() OVER (
            PARTITION BY coalesce(
                nullif(sharedeventid, ''),
                nullif(addendum.originaleventid, ''), -- newer tables only
                nullif(eventid, ''),
                -- A tight loop makes identical records, so those with no id are never merged.
                CAST(uuid() AS varchar)
            )
            ORDER BY
                -- The copy in the calling account names the caller. The copy for the resource owner may not.
                useridentity.accountid = recipientaccountid DESC NULLS LAST,
                -- A correction replaces its original, unless it leaves out who called what.
                useridentity.type IS NULL,
                useragent IS NULL,
                eventsource IS NULL,
                nullif(addendum.originaleventid, '') IS NULL, -- newer tables only
                eventid
        ) AS preference
    FROM {{table}}
    -- Partitions are days of delivery, not of calls, so they reach past the end of the range.
    WHERE "timestamp" BETWEEN {{first_day}} AND {{last_day}}
        AND ({{partitions}})
        AND from_iso8601_timestamp(eventtime) >= from_iso8601_timestamp({{start}})
        AND from_iso8601_timestamp(eventtime) < from_iso8601_timestamp({{end}})
        -- Sign-ins, service events, Insights and the like are not calls. The oldest records have no type.
        AND (
            eventtype = 'AwsApiCall'
            OR (coalesce(eventtype, '') = '' AND eventsource IS DISTINCT FROM 'signin.amazonaws.com')
        )
        AND coalesce(eventcategory, '') NOT IN ('Insight', 'Aggregated', 'NetworkActivity') -- newer tables only
        AND eventname <> ''
        -- One DeleteObjects call also logs a DeleteObject for each key.
        AND (
            eventname = 'DeleteObjects'
            OR json_extract_scalar(lower(additionaleventdata), '$.parentrequestid') IS NULL
        )
)
SELECT
    hour, recipientaccountid, awsregion,
    identitytype, arn, accountid, username, principalid, invokedby, issuerarn,
    onbehalfofuserid, -- newer tables only
    sourceipaddress, useragent, eventsource, eventname, errorcode,
    count(*) AS "count"
FROM records
WHERE preference = 1
GROUP BY
    hour, recipientaccountid, awsregion,
    identitytype, arn, accountid, username, principalid, invokedby, issuerarn,
    onbehalfofuserid, -- newer tables only
    sourceipaddress, useragent, eventsource, eventname, errorcode
