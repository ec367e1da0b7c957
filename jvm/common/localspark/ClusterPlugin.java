package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.Key;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.PublicKey;
import java.util.Collections;
import java.util.Map;
import javax.crypto.Cipher;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;

/**
 * Tells a cluster's executors how to reach the driver's daemon.
 *
 * <p>Confs show in the UI and in event logs, so each executor asks by a message. Spark's messages are not encrypted by
 * default, so the secret is, with a key that the executor has just made.
 */
public final class ClusterPlugin implements SparkPlugin {
  /** Spark makes plugins by reflection. */
  public ClusterPlugin() {}

  @Override
  public DriverPlugin driverPlugin() {
    return new Driver();
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new Executor();
  }

  private static byte[] crypt(int mode, Key key, byte[] bytes) throws GeneralSecurityException {
    Cipher cipher = Cipher.getInstance("RSA/ECB/OAEPWithSHA-256AndMGF1Padding");
    cipher.init(mode, key);
    return cipher.doFinal(bytes);
  }

  private static final class Driver implements DriverPlugin {
    /** The daemon listens for executors for as long as this is open. */
    private Connection lease;

    private JsonNode contact;

    @Override
    public Map<String, String> init(SparkContext spark, PluginContext context) {
      try {
        lease = Connection.take();
        contact = lease.call("serve_cluster");
      } catch (IOException failure) {
        throw Scala.raise(failure);
      }
      return Collections.emptyMap();
    }

    @Override
    public Object receive(Object executorsKey) throws GeneralSecurityException {
      byte[] secret = contact.path("secret").asText().getBytes(StandardCharsets.UTF_8);
      byte[] sealed = crypt(Cipher.ENCRYPT_MODE, (PublicKey) executorsKey, secret);
      return new Object[] {contact.path("address").asText(), contact.path("certificate").asText(), sealed};
    }

    @Override
    public void shutdown() {
      try {
        lease.destroy();
      } catch (IOException failure) {
        throw Scala.raise(failure);
      }
    }
  }

  private static final class Executor implements ExecutorPlugin {
    @Override
    public void init(PluginContext context, Map<String, String> confs) {
      try {
        KeyPairGenerator generator = KeyPairGenerator.getInstance("RSA");
        generator.initialize(2048);
        KeyPair keys = generator.generateKeyPair();
        Object[] contact = (Object[]) context.ask(keys.getPublic());
        byte[] secret = crypt(Cipher.DECRYPT_MODE, keys.getPrivate(), (byte[]) contact[2]);
        Connection.remote =
            new RemoteDaemon((String) contact[0], (String) contact[1], new String(secret, StandardCharsets.UTF_8));
      } catch (Exception failure) {
        throw new IllegalStateException("cannot learn from the driver how to reach the lakehouse", failure);
      }
    }
  }
}
