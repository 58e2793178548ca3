package connection

// AWSError explains, with no secret, why the AWS SDK gave no credentials. It is
// for the other components that log in with them.
func AWSError(err error) error { return awsError(err) }
