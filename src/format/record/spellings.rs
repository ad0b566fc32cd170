//! The names of each field: the providers' own, those of the common schemas (OCSF, ECS), and people's aliases.
//!
//! Case and punctuation do not matter, nor whether a path is nested or flattened, so each name is written once.
//! `{a,b}` is either, and `[]` marks a list. Of a field's names, the earlier is preferred.

use super::Field::{self, *};
use crate::model::Provider::{self, Aws, Azure, Gcp, Kubernetes};
use KeyEvidence::*;

/// What a name shows of the record that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyEvidence {
    /// Only this provider's log has it.
    Proves(Provider),
    /// It is this provider's, but could be anyone's alias.
    Suggests(Provider),
    /// It is of some log of calls.
    Audit,
    /// Any table might have it.
    Generic,
}

/// What is inside these is named as if it were not.
pub const KNOWN_WRAPPERS: &str = "protoPayload protopayload_auditlog auditLog unmapped";

/// Where one of these is damaged, the record is rejected, since its caller or outcome would be wrong.
pub const NEEDED_WHOLE: &str =
    "userIdentity user identity claims objectRef responseStatus protoPayload protopayload_auditlog actor api";

#[rustfmt::skip]
pub const SPELLINGS: &[(Field, KeyEvidence, &str)] = &[
    (Count, Generic, "count calls cnt count1 count_star countOfRecords {call,event,request,record,doc}Count apiCalls num{Calls,Events,Requests} \
        total{Calls,Events,Requests,Count,} requests events hits"),
    (Succeeded, Suggests(Azure), "successfulRequests"),
    (Throttled, Suggests(Azure), "throttledRequests"),
    (DrillDown, Generic, "drilldown"),
    (RequestCount, Generic, "hashed active_minutes distinct_{1m,5m,15m,1h}"),

    (Time, Suggests(Aws), "eventTime"),
    (Time, Proves(Kubernetes), "requestReceived{Timestamp,Time}"),
    (Time, Generic, "eventTimestamp minute eventMinute hour eventHour bucket timeBucket time time_dt datetime timeGenerated \
        eventDate eventDay date day dt week timestamp"),
    (Time, Proves(Kubernetes), "stage{Timestamp,ReceivedTime}"),
    (Year, Generic, "year"),
    (Month, Generic, "month"),
    (Day, Generic, "day date dt timestamp"),
    (Hour, Generic, "hour"),

    (Id, Proves(Kubernetes), "auditID"),
    (Id, Proves(Azure), "{,properties.}eventDataId"),
    (Id, Proves(Gcp), "insertId"),
    (Id, Suggests(Aws), "eventID awsEventId"),
    (Id, Generic, "metadata.uid"),
    (SharedId, Proves(Aws), "sharedEventID"),
    (OriginalId, Proves(Aws), "addendum{.originalEventID,}"),
    (ParentRequest, Proves(Aws), "additionalEventData{.parentRequestID,}"),
    (CorrelationId, Generic, "{,properties.}correlationId"),
    (Version, Proves(Aws), "eventVersion"),
    (EventType, Generic, "eventType eventTypeName metadata.event_code"),
    (Category, Generic, "{,properties.}eventCategory categoryValue category{,.value} properties.category"),
    (Stage, Suggests(Kubernetes), "stage"),
    (LogName, Proves(Gcp), "logName"),
    (OperationId, Generic, "operation.id"),
    (Producer, Generic, "operation.producer"),
    (First, Generic, "operation.first"),
    (Last, Generic, "operation.last"),
    (SplitId, Generic, "split.uid"),
    (SplitIndex, Generic, "split.index"),
    (JobId, Proves(Gcp), "serviceData{,_v1_bigquery}.{jobInsertResponse.resource,jobQueryResponse.job,jobCompletedEvent.job}.jobName.jobId"),
    (JobChange, Proves(Gcp), "metadata{,Json}.jobChange{,.after,.job.jobName}"),
    (JobEffect, Proves(Gcp), "metadata{,Json}.{dataset,table,model,routine,rowAccessPolicy,searchIndex,vectorIndex}\
        {Creation,Change,Deletion,DataRead,DataChange,MetadataChange}.{jobName,reason}"),

    (Arn, Proves(Aws), "userIdentity{.arn,}"),
    (Arn, Suggests(Aws), "arn {user,principal,identity,caller}Arn user.extra.canonicalArn[]"),
    (Principal, Proves(Aws), "userIdentity.userName"),
    (Principal, Proves(Kubernetes), "user.username"),
    (Principal, Proves(Gcp), "{authenticationInfo.,}principalEmail"),
    (Principal, Audit, "userName actor.user.name"),
    (Principal, Generic, "user principal {,properties.}caller"),
    (Principal, Proves(Azure), "eventInitiatedBy {,identity.}claims.{,http://schemas.xmlsoap.org/ws/2005/05/identity/claims/}upn \
        {,identity.}claims.http://schemas.xmlsoap.org/ws/2005/05/identity/claims/name"),
    (PrincipalId, Proves(Aws), "userIdentity.principalId"),
    (PrincipalId, Proves(Gcp), "{authenticationInfo.,}principalSubject"),
    (PrincipalId, Proves(Azure), "{,identity.}claims.http://schemas.microsoft.com/identity/claims/objectidentifier"),
    (PrincipalId, Audit, "principalId actor.user.{uid_alt,uid,uuid}"),
    (Type, Proves(Aws), "userIdentity.type"),
    (Type, Generic, "identityType userType actor.user.type type"),
    (CallerAccount, Proves(Aws), "userIdentity.accountId"),
    (CallerAccount, Generic, "accountId actor.user.account{.uid,_uid}"),
    (InvokedBy, Proves(Aws), "{userIdentity.,actor.,}invokedBy"),
    (IssuerArn, Proves(Aws), "{userIdentity.sessionContext.,sessionContext.,userIdentity.,}sessionIssuer.arn"),
    (IssuerArn, Suggests(Aws), "issuerArn roleArn actor.session.issuer"),
    (IssuerName, Proves(Aws), "{userIdentity.sessionContext.,sessionContext.,userIdentity.,}sessionIssuer.userName"),
    (IssuerName, Generic, "roleName role"),
    (OnBehalfOf, Proves(Aws), "{userIdentity.,}onBehalfOf.userId"),
    (OnBehalfOf, Proves(Kubernetes), "impersonatedUser.username"),
    (Session, Proves(Kubernetes), "user.extra.{authentication.kubernetes.io/pod-name,sessionName}[]"),
    (Session, Proves(Gcp), "authenticationInfo.serviceAccountDelegationInfo[].firstPartyPrincipal.principalEmail"),
    (ManagedIdentity, Proves(Azure), "{,identity.}claims.xms_mirid"),
    (AppId, Proves(Azure), "{,identity.}claims.appid"),
    (AppId, Suggests(Azure), "{client,}ApplicationId"),
    (Address, Proves(Aws), "sourceIPAddress"),
    (Address, Proves(Kubernetes), "sourceIPs[]"),
    (Address, Proves(Azure), "{,properties.}callerIpAddress {httpRequest,properties}.clientIpAddress"),
    (Address, Proves(Gcp), "requestMetadata.callerIp"),
    (Address, Generic, "callerIp clientIp{Address,} source.{address,ip} src_endpoint.{ip,domain} src_ip ip"),
    (UserAgent, Proves(Gcp), "{requestMetadata.,}callerSuppliedUserAgent"),
    (UserAgent, Audit, "userAgent{,.original} http_request.user_agent"),
    (UserAgent, Generic, "agent"),

    (Operation, Proves(Aws), "eventName"),
    (Operation, Proves(Kubernetes), "verb"),
    (Operation, Proves(Azure), "operationName{.value,}"),
    (Operation, Proves(Gcp), "methodName"),
    (Operation, Audit, "operation api.operation"),
    (Operation, Generic, "action event.action api method"),
    (Service, Proves(Aws), "eventSource"),
    (Service, Suggests(Gcp), "serviceName"),
    (Service, Generic, "service api.service.name event.provider"),
    (Uri, Proves(Kubernetes), "requestURI"),
    (Uri, Generic, "uri http_request.url.path"),
    (ApiGroup, Proves(Kubernetes), "{objectRef.,}apiGroup"),
    (Kind, Proves(Kubernetes), "objectRef.resource"),
    (Subresource, Proves(Kubernetes), "{objectRef.,}subresource"),
    (Namespace, Proves(Kubernetes), "objectRef.namespace"),
    (Namespace, Generic, "namespace"),
    (Name, Proves(Kubernetes), "objectRef.name"),
    // Only names of resources are taken from a request: other parameters can be secret.
    (Resource, Proves(Aws), "requestParameters.{vpcId,volumeId,userName,topicArn,targetGroupArn,tableName,subnetId,streamName,\
        stackName,snapshotId,secretId,roleName,roleArn,resourceName,resourceArn,repositoryName,queueUrl,policyArn,\
        networkInterfaceId,name,logGroupName,loadBalancerName,loadBalancerArn,keyId,instancesSet.items[].instanceId,instanceId,\
        hostedZoneId,groupId,functionName,dBInstanceIdentifier,dBClusterIdentifier,clusterName,cluster,certificateArn,\
        bucketName,autoScalingGroupName}"),
    (Resource, Generic, "resources[]{.ARN,.resourceName,.uid,} resource resourceName"),
    (ResourceId, Generic, "resourceId"),
    (Account, Proves(Aws), "recipientAccountId"),
    (Account, Suggests(Azure), "{,properties.}subscription{Id,}"),
    (Account, Suggests(Gcp), "{resource.labels.,}project_id"),
    (Account, Generic, "account awsAccountId cloud.account.{uid,id} project"),
    (Region, Proves(Aws), "awsRegion"),
    (Region, Generic, "resource.labels.{location,region} region cloud.region"),
    (Cluster, Generic, "{resource.labels.,}cluster_name cluster"),
    (LogGroup, Generic, "logGroup{,Name}"),
    (LogOwner, Generic, "owner"),

    (Error, Suggests(Aws), "errorCode responseElements.errorCode"),
    (Error, Generic, "{,properties.}statusMessage.error.code api.response.error error"),
    (Code, Proves(Kubernetes), "responseStatus.code"),
    (Code, Generic, "{,properties.}statusCode activitySubstatusValue subStatus{,.value} resultSignature activitySubstatus \
        {api,http}.response{.code,.status_code} responseCode code"),
    (Status, Proves(Azure), "activityStatusValue resultType"),
    (Status, Generic, "status{,.value} activityStatus {event.,}outcome"),
    (Message, Generic, "errorMessage {,properties.}statusMessage{.error.message,} responseStatus.message api.response.message"),
    (Reason, Generic, "responseStatus.reason status.details[].reason"),

    (Payload, Generic, "request{,Parameters,Object,Json,ID} response{,Elements,Object,Json} serviceData{,_v1_bigquery} \
        serviceEventDetails insightDetails tlsDetails annotations authorization{,Info} resourceOriginalState \
        properties.{request,response}Body kind level api.request.data"),

    // These come after what the same names mean above.
    (Request, Generic, "request{,Parameters,Object,Json} properties.requestBody api.request.data"),
    (Outline, Generic, "request_outline"),
    (ReadOnly, Generic, "readOnly"),
    (ApiVersion, Generic, "apiVersion"),
    (AllowedBy, Generic, "{annotations,labels}.authorization.k8s.io/reason"),
    (GivenRole, Generic, "responseElements.role"),
    (Received, Generic, "requestReceived{Timestamp,Time}"),
    (Ended, Generic, "stage{Timestamp,ReceivedTime}"),
    (DurationMs, Generic, "durationMs"),
    (Latency, Generic, "httpRequest.latency"),
];
