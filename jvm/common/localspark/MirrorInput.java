package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.EOFException;
import java.io.IOException;
import org.apache.hadoop.fs.FSExceptionMessages;
import org.apache.hadoop.fs.FSInputStream;
import org.apache.hadoop.fs.FileSystem;

/** Reads one version of a file. It holds a connection, since a handle belongs to one. */
final class MirrorInput extends FSInputStream {
  /** Holds most Parquet footers and Delta commits, yet wastes little after a seek. */
  private static final int FIRST_WINDOW = 64 << 10;

  private final long handle;
  private final long size;
  private final FileSystem.Statistics statistics;
  private Connection connection;
  private long position;
  private byte[] window = new byte[0];
  private long windowStart;
  private int windowLength;

  MirrorInput(String url, FileSystem.Statistics statistics) throws IOException {
    this.statistics = statistics;
    connection = Connection.take();
    try {
      JsonNode opened = connection.call("open", "path", url);
      handle = opened.path("handle").asLong();
      size = opened.path("size").asLong();
    } catch (IOException failure) {
      connection.close();
      throw failure;
    }
  }

  @Override
  public synchronized int read() throws IOException {
    checkOpen();
    if (position >= size) {
      return -1;
    }
    if (!inWindow()) {
      moveWindow();
    }
    return window[(int) (position++ - windowStart)] & 0xff;
  }

  @Override
  public synchronized int read(byte[] target, int offset, int length) throws IOException {
    checkOpen();
    validatePositionedReadArgs(position, target, offset, length);
    if (length == 0) {
      return 0;
    }
    if (position >= size) {
      return -1;
    }
    int count;
    if (!inWindow() && length > FIRST_WINDOW) {
      count = fetch(target, offset, length);
    } else {
      if (!inWindow()) {
        moveWindow();
      }
      int skipped = (int) (position - windowStart);
      count = Math.min(length, windowLength - skipped);
      System.arraycopy(window, skipped, target, offset, count);
    }
    position += count;
    return count;
  }

  private void checkOpen() throws IOException {
    if (connection == null) {
      throw new IOException(FSExceptionMessages.STREAM_IS_CLOSED);
    }
  }

  private boolean inWindow() {
    return position >= windowStart && position < windowStart + windowLength;
  }

  /** The window doubles while reading is sequential, and starts small again after a seek. */
  private void moveWindow() throws IOException {
    boolean sequential = position == windowStart + windowLength;
    int wanted = Math.max(FIRST_WINDOW, sequential ? Math.min(2 * windowLength, Connection.MAX_TRANSFER) : 0);
    wanted = (int) Math.min(wanted, size - position);
    if (window.length < wanted) {
      window = new byte[wanted];
    }
    windowLength = 0;
    windowStart = position;
    windowLength = fetch(window, 0, wanted);
  }

  private int fetch(byte[] target, int offset, int length) throws IOException {
    int wanted = (int) Math.min(Math.min(length, Connection.MAX_TRANSFER), size - position);
    int count = connection.read(handle, position, target, offset, wanted);
    if (count != wanted) {
      throw new IOException("lsm-mount sent " + count + " bytes where " + wanted + " were due");
    }
    statistics.incrementBytesRead(count);
    return count;
  }

  @Override
  public synchronized void seek(long target) throws IOException {
    checkOpen();
    if (target < 0 || target > size) {
      throw new EOFException("cannot seek to " + target + " in a file of " + size + " bytes");
    }
    position = target;
  }

  @Override
  public synchronized long skip(long count) {
    long skipped = Math.max(0, Math.min(count, size - position));
    position += skipped;
    return skipped;
  }

  @Override
  public synchronized int available() throws IOException {
    checkOpen();
    return (int) Math.min(Integer.MAX_VALUE, size - position);
  }

  @Override
  public synchronized long getPos() {
    return position;
  }

  @Override
  public boolean seekToNewSource(long target) {
    return false;
  }

  @Override
  public synchronized void close() throws IOException {
    try (Connection held = connection) {
      connection = null;
      if (held != null && held.isOpen()) {
        held.call("close", "handle", handle);
      }
    }
  }
}
