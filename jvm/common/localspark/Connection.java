package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.StandardSocketOptions;
import java.net.URI;
import java.nio.channels.SocketChannel;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;

/** One connection to the daemon's local API. Closing it returns it to a pool. */
final class Connection implements AutoCloseable {
  /** The API's limit is 16 MiB; a quarter of it already hides the cost of a call. */
  static final int MAX_TRANSFER = 4 << 20;

  /** More idle connections than a laptop has task threads would never be reused. */
  private static final BlockingQueue<Connection> IDLE = new ArrayBlockingQueue<>(64);

  private static final ObjectMapper JSON = new ObjectMapper();

  /** Set on the executors of a cluster, and nowhere else. */
  static volatile RemoteDaemon remote;

  // A channel, unlike a plain socket, wakes when Spark interrupts a cancelled task.
  private final SocketChannel channel;
  private final DataInputStream input;
  private final DataOutputStream output;

  private Connection(SocketChannel channel, Socket socket) throws IOException {
    this.channel = channel;
    channel.setOption(StandardSocketOptions.TCP_NODELAY, true);
    input = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
    output = new DataOutputStream(new BufferedOutputStream(socket.getOutputStream()));
  }

  static Connection take() throws IOException {
    Connection idle = IDLE.poll();
    return idle != null ? idle : open();
  }

  /** Makes one call that needs no handle. {@code params} alternates names and values. */
  static JsonNode ask(String method, Object... params) throws IOException {
    try (Connection connection = take()) {
      return connection.call(method, params);
    }
  }

  /** As {@link #ask}, but gives null for something that does not exist. */
  static JsonNode find(String method, Object... params) throws IOException {
    try {
      JsonNode result = ask(method, params);
      return result.isNull() ? null : result;
    } catch (DaemonException failure) {
      if (failure.meansAbsent()) {
        return null;
      }
      throw failure;
    }
  }

  private static Connection open() throws IOException {
    if (remote != null) {
      SocketChannel channel = SocketChannel.open();
      return greet(new Connection(channel, remote.connect(channel)), remote.secret);
    }
    String file = System.getenv("LOCAL_SPARK_DAEMON_FILE");
    if (file == null) {
      throw new IOException("this JVM cannot reach the lakehouse: LOCAL_SPARK_DAEMON_FILE is not set");
    }
    JsonNode daemon;
    SocketChannel channel;
    try {
      daemon = JSON.readTree(new File(file));
      URI address = URI.create("tcp://" + daemon.path("address").asText());
      channel = SocketChannel.open(new InetSocketAddress(address.getHost(), address.getPort()));
    } catch (java.io.FileNotFoundException | java.net.ConnectException gone) {
      // Not passed on as it is: Hadoop reads FileNotFoundException as "the user's file is absent".
      throw new DaemonException("unavailable", "lsm-mount is not running (" + gone.getMessage() + ")");
    }
    return greet(new Connection(channel, channel.socket()), daemon.path("secret").asText());
  }

  private static Connection greet(Connection connection, String secret) throws IOException {
    try {
      connection.call("hello", "secret", secret);
    } catch (IOException refused) {
      connection.destroy();
      throw refused;
    }
    return connection;
  }

  JsonNode call(String method, Object... params) throws IOException {
    return exchange(request(method, params), null, null, 0, 0).path("result");
  }

  /** Reads into {@code target} and returns the count, which is short only at the end of the file. */
  int read(long handle, long position, byte[] target, int offset, int length) throws IOException {
    ObjectNode request = request("read", "handle", handle, "offset", position, "length", length);
    return exchange(request, null, target, offset, length).path("binary").path(0).asInt();
  }

  void write(long handle, byte[] source, int offset, int length) throws IOException {
    ObjectNode request = request("write", "handle", handle);
    request.putArray("binary").add(length);
    exchange(request, source, null, offset, length);
  }

  private static ObjectNode request(String method, Object... params) {
    ObjectNode request = JSON.createObjectNode().put("method", method);
    ObjectNode named = request.putObject("params");
    for (int i = 0; i < params.length; i += 2) {
      if (params[i + 1] != null) {
        named.putPOJO((String) params[i], params[i + 1]);
      }
    }
    return request;
  }

  private JsonNode exchange(ObjectNode request, byte[] source, byte[] target, int offset, int length)
      throws IOException {
    JsonNode reply;
    boolean complete = false;
    try {
      byte[] frame = JSON.writeValueAsBytes(request);
      output.writeInt(frame.length);
      output.write(frame);
      if (source != null) {
        output.write(source, offset, length);
      }
      output.flush();
      frame = new byte[input.readInt()];
      input.readFully(frame);
      reply = JSON.readTree(frame);
      if (target != null) {
        input.readFully(target, offset, reply.path("binary").path(0).asInt());
      }
      complete = true;
    } catch (IOException broken) {
      if (Thread.currentThread().isInterrupted()) {
        throw broken;
      }
      // Parquet and Hadoop read EOFException as the end of the user's file.
      throw new DaemonException("unavailable", "the connection to lsm-mount was lost (" + broken + ")");
    } finally {
      if (!complete) {
        destroy();
      }
    }
    if (!reply.path("ok").asBoolean()) {
      throw new DaemonException(reply.path("kind").asText(), reply.path("error").asText());
    }
    return reply;
  }

  boolean isOpen() {
    return channel.isOpen();
  }

  /** Ends the connection, which drops its handles and any file that was being written. */
  void destroy() throws IOException {
    channel.close();
  }

  @Override
  public void close() throws IOException {
    if (isOpen() && !IDLE.offer(this)) {
      destroy();
    }
  }
}
