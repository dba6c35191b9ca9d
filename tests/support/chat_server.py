"""A stand-in for a server that has only OpenAI's chat API."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


def said(text, reason="stop", usage=(10, 5), model="big-2026"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": reason}
    counts = usage and dict(zip(("prompt_tokens", "completion_tokens"), usage, strict=True))
    return 200, json.dumps({"model": model, "choices": [choice], "usage": counts})


@contextmanager
def chat_server(respond, port=0):
    """`respond` takes a request's body, and returns a status, a body and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.headers.append(dict(self.headers))
            response = 404, "no such path"
            if self.path == "/v1/chat/completions":
                server.seen.append(body)
                response = server.respond(body)
            if response:  # or else it hangs up
                self.send_response(response[0])
                for name, value in dict(*response[2:]).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response[1].encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.seen, server.headers, server.respond = [], [], respond
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def in_turn(*responses):
    waiting = list(responses)
    return lambda body: waiting.pop(0)
