package connection

import (
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"pgregory.net/rapid"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

func TestMain(m *testing.M) {
	// A flag on the command line still overrides it.
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// parse reads a url and further lines of YAML.
func parse(t require.TestingT, url string, lines ...string) (Config, error) {
	yaml := "url: " + strconv.Quote(url) + "\n" + strings.Join(lines, "\n")
	conf, err := service.NewConfigSpec().Fields(Fields()...).ParseYAML(yaml, nil)
	require.NoError(t, err)
	return Parse(conf)
}

func mustParse(t require.TestingT, url string, lines ...string) Config {
	c, err := parse(t, url, lines...)
	require.NoError(t, err)
	return c
}

func driverLogin(c Config) *options.Credential { return options.Client().ApplyURI(c.url.reveal()).Auth }

func TestFieldsCombineWithTheURL(t *testing.T) {
	const both = "username: u\npassword: p"
	for _, c := range []struct{ url, fields, want string }{
		{"mongodb://h", both, "u p admin "},
		{"mongodb://h/shop", both, "u p shop "},
		{"mongodb://h/shop?authSource=users", both, "u p users "},
		{"mongodb://h/?authMechanism=SCRAM-SHA-256", both, "u p admin SCRAM-SHA-256"},
		{"mongodb://h/?authMechanism=PLAIN", both, "u p $external PLAIN"},
		{"mongodb://h/?authMechanism=MONGODB-X509", "username: CN=a,O=b", "CN=a,O=b  $external MONGODB-X509"},
		{"mongodb://old:stale@h", both, "u p admin "},
		{"mongodb://u@h", "password: p", "u p admin "},
		{"mongodb://u:a%40b%3A%2F%23%25@h", "", "u a@b:/#% admin "},
		{"mongodb://u:a#b?c@h/?appName=me@work", "", "u a#b?c admin "},
	} {
		login := driverLogin(mustParse(t, c.url, c.fields))
		assert.Equal(t, c.want, fmt.Sprintf("%s %s %s %s", login.Username, login.Password, login.AuthSource, login.AuthMechanism), c.url)
	}
	assert.Nil(t, driverLogin(mustParse(t, "mongodb://h/?authSource=admin")))
}

// passwords are words that no message holds, between characters that mean something in a URL.
func passwords() *rapid.Generator[string] {
	return rapid.StringMatching(`(QZ[a-c]?|7391|[@:/#%?&=;,+ ]){1,8}`)
}

func TestAnyPasswordInItsFieldReachesTheDriver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := passwords().Draw(t, "password")
		login := driverLogin(mustParse(t, "mongodb://h", "username: "+strconv.Quote(password), "password: "+strconv.Quote(password)))
		require.Equal(t, []string{password, password}, []string{login.Username, login.Password})
	})
}

func TestUnescapedSecretsAreRefusedOrStaySecret(t *testing.T) {
	address := regexp.MustCompile(`0x[0-9a-f]+`) // of a pointer, which may hold any digits
	rapid.Check(t, func(t *rapid.T) {
		form := rapid.SampledFrom([]string{
			"mongodb://user:%s@host/db?w=1",
			"mongodb+srv://user:%s@host",
			"mongodb://user:pass@host/?tlsCertificateKeyFilePassword=%s",
			"mongodb://host/?tlsCertificateKeyFilePassword=%s",
			"mongodb://id:key@host/?authMechanism=MONGODB-AWS&authMechanismProperties=AWS_SESSION_TOKEN:%s",
			"mongo://user:%s@host",
		}).Draw(t, "form")
		for range 20 {
			c, err := parse(t, fmt.Sprintf(form, passwords().Draw(t, "secret")))
			if err != nil {
				require.NotRegexp(t, "QZ|7391", err.Error())
				continue
			}
			require.Equal(t, "host", c.Hosts())
			require.NotRegexp(t, "QZ|7391", address.ReplaceAllString(fmt.Sprintf("%+v %v", c, c.Warnings()), ""))
		}
	})
}

func TestBadFieldsAreNamed(t *testing.T) {
	for _, c := range []struct{ url, fields, want string }{
		{"", "", `url: must start with "mongodb://"`},
		{"mongodb://u:p@ss/word@h", "", "url: has an unescaped @"},
		{"mongodb://u:p@ss/?wo=rd@h", "", "url: has an unescaped @"},
		{"mongodb://u:100%@h", "", "url: has an unescaped @"},
		{"mongodb://h:99999", "", "url: is malformed"},
		{"mongodb://h:27017?appName=me@work", "", "url: has an unescaped @"},
		{"mongodb://h/?tls=yes", "", "url: the option tls has a value"},
		{"mongodb://h/?tls", "", "url: the option tls has a value"},
		{"mongodb://h/?readPreference=any", "", "url: invalid read preference"},
		{"mongodb://h/?tlsCAFile=/missing.pem", "", "url: failed to read the TLS CA file"},
		{"mongodb://h/?authMechanism=SCRAM-SHA-256", "", "username required"},
		{"mongodb+srv://h.example.test:27017", "", "url: mongodb+srv:// takes one host name and no port"},
		{"mongodb://h", "password: p", "username: is required"},
		{"mongodb://h", "username: u\naws: {enabled: true}", "aws.enabled: cannot be used beside username"},
		{"mongodb://u:p@h", "aws: {enabled: true}", "aws.enabled: cannot be used beside username"},
		{"mongodb://h/?authMechanism=PLAIN", "aws: {enabled: true}", "url names another authMechanism"},
		{"mongodb://h", "aws: {enabled: true, role: a, roles: [{role: b}]}", "aws.role: cannot be used beside roles"},
		{"mongodb://h", "aws: {enabled: true, roles: [{role: a}, {role_external_id: x}]}", "aws.roles[1].role: is required"},
		{"mongodb://h", "aws: {enabled: true, role_external_id: x}", "aws.role_external_id: has no role"},
		{"mongodb://h", "aws: {enabled: true, id: a}", "aws.secret: is required"},
		{"mongodb://h", "aws: {enabled: true, token: a}", "aws.id: is required"},
		{"mongodb://h", "aws: {enabled: true, role: a, session_duration: 1m}", "aws.session_duration: is 1m0s"},
	} {
		_, err := parse(t, c.url, c.fields)
		assert.ErrorContains(t, err, c.want, c.url)
	}
}

func TestTheSlashBeforeTheOptionsIsOptional(t *testing.T) {
	for _, url := range []string{"mongodb://h:27017?replicaSet=rs0", "mongodb://u:p@h:27017?replicaSet=rs0&appName=a/b"} {
		opts := options.Client().ApplyURI(mustParse(t, url).url.reveal())
		require.NoError(t, opts.Validate())
		assert.Equal(t, "[h:27017] rs0", fmt.Sprint(opts.Hosts, " ", *opts.ReplicaSet))
	}
}

func TestOptionsThatTheDriverIgnoresAreWarnedOf(t *testing.T) {
	for option, want := range map[string]string{
		"tlsAllowInvalidCertificates=true":     "option tlsAllowInvalidCertificates of url: .*tlsInsecure=true",
		"SOCKETTIMEOUTMS=1":                    "option SOCKETTIMEOUTMS of url: .*timeoutMS",
		"replicaSett=rs0":                      "option replicaSett of url: correct its name",
		"tlsCertificateKeyFilePassword=a&QZ=b": "option number 3 of url",
	} {
		warnings := mustParse(t, "mongodb://h/?w=1&"+option).Warnings()
		require.Len(t, warnings, 1, option)
		assert.Regexp(t, want, warnings[0])
	}
	assert.Empty(t, mustParse(t, "mongodb+srv://h.example.test/?retryWrites=true&w=majority&appName=a&srvMaxHosts=2&tlsInsecure=true").Warnings())

	for name := range substitutes {
		parsed, err := parseOption(name + "=1")
		require.NoError(t, err, name)
		assert.True(t, len(parsed.UnknownOptions) > 0 || parsed.SocketTimeoutSet, "the driver now knows %s", name)
	}
}

func TestAppNameComesFromTheFieldThenTheURLThenTheDefault(t *testing.T) {
	assert.Equal(t, "field", mustParse(t, "mongodb://h/?appName=url", "app_name: field").appName)
	assert.Equal(t, "url", mustParse(t, "mongodb://h/?appName=url").appName)
	assert.Equal(t, "benthos", mustParse(t, "mongodb://h").appName)
}

func TestReadPreference(t *testing.T) {
	assert.Equal(t, readpref.PrimaryMode, mustParse(t, "mongodb://h").ReadPreference().Mode())
	c := mustParse(t, "mongodb://h/?readPreference=secondary")
	assert.Equal(t, readpref.SecondaryMode, c.ReadPreference().Mode())
	assert.Equal(t, readpref.PrimaryMode, c.OnPrimary().ReadPreference().Mode())
}

func TestOwnCollectionsAreKeptByDatabase(t *testing.T) {
	res, stop, err := service.NewResourceBuilder().Build()
	require.NoError(t, err)
	server := mustParse(t, "mongodb://h")
	OwnIn(res, "shop").Add(&Writer{Server: server, Collections: []string{"checkpoints"}})
	OwnIn(res, "other").Add(&Writer{Server: server, Collections: []string{"audit"}})
	assert.True(t, OwnOf(res).Has(server, cdc.Namespace{Database: "shop", Collection: "checkpoints"}))
	assert.False(t, OwnOf(res).Has(server, cdc.Namespace{Database: "shop", Collection: "audit"}))
	assert.False(t, OwnOf(res).Has(server, cdc.Namespace{Database: "third", Collection: "checkpoints"}))
	require.NoError(t, stop(t.Context()))
}
