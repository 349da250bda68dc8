package grpc

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// shopFiles import well-known types, and a file of options that nobody has.
var shopFiles = map[string]string{
	"shop.Shop": `name: "shop.proto" package: "shop" syntax: "proto3"
		dependency: ["order.proto", "options.proto"]
		service { name: "Shop"
			method { name: "Echo" input_type: ".shop.Order" output_type: ".shop.Order" }
			method { name: "List" input_type: ".shop.Order" output_type: ".shop.Order" server_streaming: true } }`,
	"order.proto": `name: "order.proto" package: "shop" syntax: "proto3"
		dependency: ["google/protobuf/timestamp.proto", "google/protobuf/any.proto"]
		message_type { name: "Order"
			field { name: "order_id" number: 1 type: TYPE_INT64 }
			field { name: "at" number: 2 type_name: ".google.protobuf.Timestamp" }
			field { name: "extra" number: 3 type_name: ".google.protobuf.Any" } }`,
	"shop.Gift": `name: "gift.proto" package: "shop" syntax: "proto3"
		message_type { name: "Gift" field { name: "wrapped" number: 1 type: TYPE_BOOL } }`,
}

func framed(compressed byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{compressed}, uint32(len(message))), message...)
}

func answer(call *wire.Call, body []byte) {
	call.Outcome.Status, call.Answer.Header = 200, []byte("grpc-status:0\n")
	_, _ = call.Body.Write(body)
}

// shopMethod asks a server that gives one file at a time, as some languages' do.
func shopMethod(t testing.TB, name string) *Method {
	reflection := Reflection{Exchange: func(call *wire.Call) {
		question := call.Request.Body[prefixSize:]
		var message []byte
		if text := shopFiles[string(append(fields(question, askSymbol), fields(question, askFile)...)[0])]; text != "" {
			var file descriptorpb.FileDescriptorProto
			if err := prototext.Unmarshal([]byte(text), &file); err != nil {
				t.Fatal(err)
			}
			message, _ = proto.Marshal(&file)
			for _, number := range []protowire.Number{1, answerFiles} {
				message = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), message)
			}
		}
		answer(call, framed(0, message))
	}}
	types, err := reflection.Types("shop.Shop", []string{"shop.Gift"})
	if err != nil {
		t.Fatal(err)
	}
	m, err := types.Method("shop.Shop", name)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func read(m *Method, body []byte) *wire.Call {
	call := &wire.Call{Request: &wire.Request{Keep: wire.KeepHeader | wire.KeepBody}}
	var r Reader
	r.Begin(call)
	answer(call, body)
	r.End(m)
	return call
}

func TestMessagesComeBackAsTheJSONThatMadeThem(t *testing.T) {
	const order = `{"orderId":"9007199254740993","at":"2026-01-02T03:04:05Z","extra":{"@type":"x/shop.Gift","wrapped":true}}`
	const empty = `{"orderId":"0","at":null,"extra":null}`
	echo, list := shopMethod(t, "Echo"), shopMethod(t, "List")
	body, err := echo.Encode(nil, []byte(strings.Replace(order, `"orderId":"9007199254740993"`, `"order_id":9007199254740993`, 1)))
	if err != nil {
		t.Fatal(err)
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(body[prefixSize:])
	w.Close()
	for want, call := range map[string]*wire.Call{
		order:                           read(echo, body),
		"[]":                            read(list, nil),
		"[" + order + "]":               read(list, framed(1, zipped.Bytes())),
		"[" + empty + "," + order + "]": read(list, append(framed(0, nil), body...)),
	} {
		if got := strings.ReplaceAll(string(call.Answer.Body), " ", ""); got != want || call.Answer.Unread != nil || call.Outcome.Status != ok {
			t.Errorf("got %s, %v, %s; want %s", got, call.Answer.Unread, call.Outcome.Status, want)
		}
	}
	if call := read(echo, framed(0, []byte{0xff})); call.Answer.Unread == nil {
		t.Errorf("a damaged message was read as %s", call.Answer.Body)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(framed(0, []byte{8, 1}))
	list := shopMethod(f, "List")
	f.Fuzz(func(t *testing.T, body []byte) {
		if o := read(list, body).Outcome; (o.Status == ok) == (o.Failure == wire.Protocol) {
			t.Errorf("got %+v", o)
		}
	})
}
