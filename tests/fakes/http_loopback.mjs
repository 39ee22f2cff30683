// For `node --import`: keeps servers that have no host option off every address but loopback.
// With PORT_FILE set, the port is written there, so that PORT=0 can pick a free one.
import { renameSync, writeFileSync } from "node:fs";
import { Server } from "node:net";

const portFile = process.env.PORT_FILE;

Server.prototype.listen = function (port, ...rest) {
  if (portFile) {
    this.once("listening", () => {
      writeFileSync(`${portFile}.new`, String(this.address().port));
      renameSync(`${portFile}.new`, portFile);
    });
  }
  const callback = rest.find((each) => typeof each === "function");
  // Given a host, Node binds a moment later; this form binds at once, as callers of listen(0) expect.
  if (callback) this.once("listening", callback);
  this._listen2("127.0.0.1", Number(port), 4, 511);
  return this;
};
