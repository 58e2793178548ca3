package localserver

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestChildDiesWithItsParent(t *testing.T) {
	const roleVariable = "LOCALSERVER_TEST_PARENT"
	if os.Getenv(roleVariable) != "" {
		cmd := exec.Command("sh", "-c", "echo started; exec sleep 120")
		cmd.Stdout = os.Stdout
		child, err := StartProcess(cmd)
		require.NoError(t, err)
		require.NoError(t, child.Wait())
		return
	}

	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	require.NoError(t, reader.SetDeadline(time.Now().Add(time.Minute)))
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(cmd.Environ(), roleVariable+"=1"), writer
	parent, err := StartProcess(cmd)
	require.NoError(t, err)
	defer parent.Kill()
	require.NoError(t, writer.Close())
	line, err := bufio.NewReader(reader).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "started\n", line)

	parent.Kill()
	_, err = io.ReadAll(reader)
	require.NoError(t, err, "the pipe ends only when the child has")
}
