// Calls the target that is its argument every few milliseconds, until its input closes. For each
// call it prints a line: the backend that answered, or "error" and the reason.
const grpc = require('@grpc/grpc-js');
require('@grpc/grpc-js-xds').register();

const client = new grpc.Client(process.argv[2], grpc.credentials.createInsecure());
const bytes = (buffer) => buffer;

function call() {
  let backend;
  client
    .makeUnaryRequest('/grpc.health.v1.Health/Check', bytes, bytes, Buffer.alloc(0), (error) => {
      console.log(error ? `error ${JSON.stringify(error.message)}` : backend);
      setTimeout(call, 5);
    })
    .on('metadata', (headers) => ([backend] = headers.get('backend')));
}

process.stdin.on('end', () => process.exit()).resume();
call();
