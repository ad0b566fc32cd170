-- The API calls of one caller, by minute and address. The counting rules are those of export.sql.
--
-- The result covers one caller, so storing it would make all others look silent. The drilldown column is how
-- apihog knows not to. If the table has no addendum, onbehalfof or eventcategory, delete the marked lines.
WITH records AS (
    SELECT
        date_format(from_iso8601_timestamp(eventtime) AT TIME ZONE 'UTC', '%Y-%m-%dT%H:%i:00Z') AS minute,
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
    minute, recipientaccountid, awsregion,
    identitytype, arn, accountid, username, principalid, invokedby, issuerarn,
    onbehalfofuserid, -- newer tables only
    sourceipaddress, useragent, eventsource, eventname, errorcode,
    count(*) AS "count",
    TRUE AS drilldown
FROM records
-- The caller is chosen after duplicates are removed, or a discarded copy could match and be counted.
WHERE preference = 1
    AND ({{caller}})
GROUP BY
    minute, recipientaccountid, awsregion,
    identitytype, arn, accountid, username, principalid, invokedby, issuerarn,
    onbehalfofuserid, -- newer tables only
    sourceipaddress, useragent, eventsource, eventname, errorcode
ORDER BY minute, "count" DESC
