-- An Athena table over the trail of one account. Partitions are projected, so new days need no upkeep.
--
-- Replace example-bucket (adding the prefix of the trail, if any) and 111122223333, in both places near the end.
-- A region that is not in projection.region.values is not read: add any opt-in regions that you use, and keep
-- us-east-1, where IAM and other global services log.
CREATE EXTERNAL TABLE cloudtrail (
    eventversion string,
    useridentity struct<
        type:string,
        principalid:string,
        arn:string,
        accountid:string,
        invokedby:string,
        accesskeyid:string,
        username:string,
        onbehalfof:struct<userid:string,identitystorearn:string>,
        sessioncontext:struct<
            attributes:struct<mfaauthenticated:string,creationdate:string>,
            sessionissuer:struct<type:string,principalid:string,arn:string,accountid:string,username:string>,
            ec2roledelivery:string,
            webidfederationdata:struct<federatedprovider:string,attributes:map<string,string>>>>,
    eventtime string,
    eventsource string,
    eventname string,
    awsregion string,
    sourceipaddress string,
    useragent string,
    errorcode string,
    errormessage string,
    requestparameters string,
    responseelements string,
    additionaleventdata string,
    requestid string,
    eventid string,
    resources array<struct<arn:string,accountid:string,type:string>>,
    eventtype string,
    apiversion string,
    readonly string,
    recipientaccountid string,
    serviceeventdetails string,
    sharedeventid string,
    vpcendpointid string,
    vpcendpointaccountid string,
    eventcategory string,
    addendum struct<reason:string,updatedfields:string,originalrequestid:string,originaleventid:string>,
    sessioncredentialfromconsole string,
    edgedevicedetails string,
    tlsdetails struct<tlsversion:string,ciphersuite:string,clientprovidedhostheader:string>
)
PARTITIONED BY (`region` string, `timestamp` string)
ROW FORMAT SERDE 'org.apache.hive.hcatalog.data.JsonSerDe'
STORED AS INPUTFORMAT 'com.amazon.emr.cloudtrail.CloudTrailInputFormat'
OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'
LOCATION 's3://example-bucket/AWSLogs/111122223333/CloudTrail/'
TBLPROPERTIES (
    'projection.enabled' = 'true',
    'projection.region.type' = 'enum',
    'projection.region.values' = 'us-east-1,us-east-2,us-west-1,us-west-2,ap-northeast-1,ap-northeast-2,ap-northeast-3,ap-south-1,ap-southeast-1,ap-southeast-2,ca-central-1,eu-central-1,eu-north-1,eu-west-1,eu-west-2,eu-west-3,sa-east-1',
    'projection.timestamp.type' = 'date',
    'projection.timestamp.format' = 'yyyy/MM/dd',
    'projection.timestamp.range' = '2020/01/01,NOW',
    'projection.timestamp.interval' = '1',
    'projection.timestamp.interval.unit' = 'DAYS',
    'storage.location.template' = 's3://example-bucket/AWSLogs/111122223333/CloudTrail/${region}/${timestamp}'
)
