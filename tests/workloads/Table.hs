-- Usage: Table table|deep|foreign|stm N. "table" has a large live heap and one mutator.
{-# LANGUAGE ForeignFunctionInterface, ScopedTypeVariables #-}
module Main (main, buildTable, (<+>), checksum', descend, callsC, transact) where

import Control.Exception (SomeException, catch, evaluate)
import Data.List (foldl')
import qualified Data.Map.Strict as Map
import GHC.Conc (atomically, newTVar, orElse, readTVar, retry, writeTVar)
import System.Environment (getArgs)

foreign import ccall unsafe "lgamma" quickly :: Double -> Double
foreign import ccall safe "jn" safely :: Int -> Double -> IO Double

{-# NOINLINE (<+>) #-}
(<+>) :: Int -> Int -> Int
a <+> b = foldl' (\h i -> (h * 31 + i) `rem` 1000003) a [b .. b + 60]

{-# NOINLINE buildTable #-}
buildTable :: Int -> Map.Map Int [Int]
buildTable n = foldl' (\m i -> Map.insertWith (++) (i <+> i) [i, i + 1] m) Map.empty [1 .. n]

{-# NOINLINE checksum' #-}
checksum' :: Map.Map Int [Int] -> Int
checksum' = Map.foldl' (\total xs -> total <+> sum xs) 0

-- Its frames fill more than the first chunk of the stack.
{-# NOINLINE descend #-}
descend :: Int -> Int -> Int
descend 0 n = foldl' (<+>) 0 [1 .. n]
descend depth n = descend (depth - 1) n `rem` 7 + depth

{-# NOINLINE callsC #-}
callsC :: Int -> Double -> IO Double
callsC 0 total = pure total
callsC n total = do
  x <- safely 300 (fromIntegral (n `rem` 1000))
  callsC (n - 1) $! foldl' (\t i -> t + quickly (x + fromIntegral i)) total [2 .. 40 :: Int]

{-# NOINLINE transact #-}
transact :: Int -> IO Int
transact n = atomically $ do
  cell <- newTVar 0
  retry `orElse` (writeTVar cell $! descend 3 n)
  readTVar cell

main :: IO ()
main = do
  [mode, size] <- getArgs
  let n = read size
  case mode of
    "table" -> print (checksum' (buildTable n))
    "deep" -> print =<< (evaluate (descend 800 n) `catch` \(_ :: SomeException) -> pure 0)
    "foreign" -> print =<< callsC n 0
    _ -> print =<< transact n
