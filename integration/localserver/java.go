package localserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// jars is some artifacts of Maven Central, with all that they need to run.
type jars struct {
	folder    string   // where they are kept, under the cache folder
	artifacts []string // group:artifact:version
}

// fetch returns the folder that holds the jars, and fills it first if it is missing.
func (j jars) fetch(ctx context.Context) (string, error) {
	path, lock, err := lockCache(ctx, j.folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(path) {
		return path, nil
	}
	maven, err := exec.LookPath("mvn")
	if err != nil {
		return "", fmt.Errorf("install Maven, which then fetches %s for you: %w", j.folder, err)
	}
	work, err := os.MkdirTemp(filepath.Dir(path), j.folder+"-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), []byte(j.pom()), 0o600); err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "Installing %s from Maven Central into %s\n", j.folder, path)
	cmd := exec.CommandContext(ctx, maven, "--batch-mode", "--quiet",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars")
	cmd.Dir, cmd.SysProcAttr = work, dieWithParent()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetching %s with mvn: %w\n%s", j.folder, err, output)
	}
	return path, os.Rename(filepath.Join(work, "jars"), path)
}

func (j jars) pom() string {
	var dependencies strings.Builder
	for _, artifact := range j.artifacts {
		parts := strings.Split(artifact, ":")
		fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", parts[0], parts[1], parts[2])
	}
	return "<project><modelVersion>4.0.0</modelVersion><groupId>mongocdc</groupId><artifactId>jars</artifactId><version>1</version>" +
		"<dependencies>" + dependencies.String() + "</dependencies></project>"
}

// propertiesFile is the configuration of a Java server, in its folder.
const propertiesFile = "server.properties"

// newJavaServer returns a server whose args are the JVM's, and lack the main class.
// Unlike Kafka's own scripts it leaves remote JMX off, which would listen on every interface.
func newJavaServer(ctx context.Context, classpath ...jars) (*Server, error) {
	java, err := exec.LookPath("java")
	if err != nil {
		return nil, fmt.Errorf("install Java 17 or later, to run Kafka: %w", err)
	}
	var patterns []string
	for _, j := range classpath {
		folder, err := j.fetch(ctx)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, filepath.Join(folder, "*"))
	}
	s, err := newServer(java)
	if err != nil {
		return nil, err
	}
	// The codecs unpack native libraries, which a killed JVM would leave in the shared temporary folder.
	s.args = []string{"-cp", strings.Join(patterns, string(os.PathListSeparator)), "-Djava.io.tmpdir=" + s.dir, "-XX:-UsePerfData"}
	return s, nil
}

// writeProperties takes lists of name=value, of which the last for a name counts.
func (s *Server) writeProperties(lists ...[]string) error {
	var file strings.Builder
	for _, property := range slices.Concat(lists...) {
		file.WriteString(strings.ReplaceAll(property, "\n", `\n`) + "\n")
	}
	return os.WriteFile(filepath.Join(s.dir, propertiesFile), []byte(file.String()), 0o600)
}
