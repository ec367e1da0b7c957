package localspark;

import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.DelegateToFileSystem;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;

/** {@link MirrorFileSystem} for Hadoop's FileContext interface, which streaming checkpoints use. */
public final class MirrorFs extends DelegateToFileSystem {
  /** Hadoop calls this by reflection. */
  public MirrorFs(URI uri, Configuration conf) throws IOException, URISyntaxException {
    super(uri, new MirrorFileSystem(), conf, uri.getScheme(), false);
  }

  /** Any instance serves any workspace, since one file has many spellings. */
  @Override
  public void checkPath(Path path) {}

  /** Hadoop's own rule forbids colons, which OneLake allows. */
  @Override
  public boolean isValidName(String name) {
    return true;
  }

  @Override
  public void renameInternal(Path source, Path target, boolean overwrite) throws IOException {
    ((MirrorFileSystem) fsImpl).rename(source, target, overwrite ? Options.Rename.OVERWRITE : Options.Rename.NONE);
  }
}
