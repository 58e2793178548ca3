// Package harness is what the integration tests share: real servers, a
// pipeline around the mongodb_cdc input, a sink that a test programs, and a
// replica that checks the delivery promise.
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestResumesAfterACrash(t *testing.T) {
//		t.Parallel()
//		db := harness.NewDatabase(t, harness.OneMember)
//		db.Insert("orders", `{"_id": 1}`)
//		p := db.Pipeline(`{collections: [orders], stream_snapshot: true}`)
//		p.StartBinary() // or Start, to run in this process
//		p.Sink.WaitCount(1)
//		p.Kill()
//		db.Insert("orders", `{"_id": 2}`)
//		p.StartBinary()
//		p.WaitConverged("orders")
//	}
//
// A helper fails the test when it cannot do its job, so call it from the
// test's goroutine. Whatever a helper starts ends with the test, and a failed
// test prints the pipeline's log.
package harness
