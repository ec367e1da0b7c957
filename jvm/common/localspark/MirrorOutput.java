package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.OutputStream;

/** Writes a file, which shows only once {@link #close} succeeds. */
final class MirrorOutput extends OutputStream {
  /** The size of the file when it was opened, which is above zero only for an append. */
  final long initialSize;

  private final long handle;
  private Connection connection;

  MirrorOutput(String url, String mode) throws IOException {
    connection = Connection.take();
    try {
      JsonNode created = connection.call("create", "path", url, "mode", mode);
      handle = created.path("handle").asLong();
      initialSize = created.path("size").asLong();
    } catch (IOException failure) {
      connection.close();
      throw failure;
    }
  }

  @Override
  public void write(int value) throws IOException {
    write(new byte[] {(byte) value}, 0, 1);
  }

  @Override
  public synchronized void write(byte[] source, int offset, int length) throws IOException {
    if (connection == null) {
      throw new IOException("the stream is closed");
    }
    try {
      for (int sent = 0; sent < length; ) {
        int count = Math.min(length - sent, Connection.MAX_TRANSFER);
        connection.write(handle, source, offset + sent, count);
        sent += count;
      }
    } catch (IOException failure) {
      // Writers close in a finally block, which must not publish a file with a part missing.
      connection.destroy();
      throw failure;
    }
  }

  @Override
  public synchronized void close() throws IOException {
    try (Connection held = connection) {
      connection = null;
      if (held != null && !held.isOpen()) {
        throw new IOException("the file was dropped, because an earlier write to it failed");
      }
      if (held != null) {
        held.call("close", "handle", handle);
      }
    } catch (DaemonException failure) {
      throw MirrorFileSystem.forWriter(failure);
    }
  }
}
